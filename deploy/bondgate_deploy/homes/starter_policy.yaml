# What may be handed over, to whom, and for what. The format is Axionorm's, plus `review` and `detect`.
# Any change to a value gives the policy a new digest, and bonds made under the old one stop being served.
version: axionorm/v0.1
policy_id: starter
audience: agents        # the receivers that get these bonds
purpose: shared-context # one policy for each audience and purpose
lease_seconds: 3600     # how long a bond can be read: 30 to 3600. A renewal is a new bond

context:
  topics: [general]     # the first is the default for `bondgate submit`
  kinds: [fact, decision, task, constraint]
  # Every item needs the label `technical`. List others under `required_labels` to replace it.
  denied_labels: [private, personal, secret]
  max_items: 500
  max_item_chars: 10000

tools:
  - name: context_read
    allow: true
    max_bytes: 1048576  # the most that one read may return

review:
  quorum: 1             # how many different operators must approve each item
  # operators: [operator-1, operator-2]   # without this line, any operator counts
  window_seconds: 86400 # how long a bond may wait for them
  max_standing_seconds: 2592000  # 30 days: the longest that `approve --for` may give, and a document's default

# What a detector's finding does: deny, flag (for the operators) or off. These are the defaults.
# detect: {secrets: deny, personal_data: deny, hidden_text: deny, instructions: flag}

# rego: [extra.rego]    # your own rules, in files beside this one; they can only deny
