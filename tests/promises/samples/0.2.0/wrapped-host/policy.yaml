# The first rule that matches a call decides. What no rule names is refused.
# "effect: ask" waits for an operator. "after_unreviewed: ask" does so once the session has had a result
# that no one reviewed. "max_grant_seconds" lets the operator allow repeats for that long.
# After an edit, run: bondgate action-policy put THIS_FILE
policy_id: assistant-634344dc
agents:
  - assistant
rules:
  # files: a URI, a prompt's arguments or a sampled reply can carry text out
  - action:
      - files__resources/read
      - files__sampling/createMessage
    after_unreviewed: ask
    max_grant_seconds: 900
  # files: only reads, and does not reach the outside world
  - action:
      - files__read
    effect: allow
pins:
  files__read: f921fc3ab91a1f5f392c88bc5f96e50928eaad69f69371d8f37d8271a9af7335
