# Kingfisher rules for what its own set misses. The first group of each pattern is the secret.
rules:
  - id: bondgate.aws-key-id
    name: AWS access key id
    pattern: '\b((?:AKIA|ASIA)[A-Z0-9]{16})\b'
    min_entropy: 2.5
    confidence: medium
    pattern_requirements:
      ignore_if_contains: [EXAMPLE]

  - id: bondgate.sk-token
    name: Token with the prefix sk-
    pattern: '\b(sk-(?:[a-z]{2,8}-)?[A-Za-z0-9_]{20,}[A-Za-z0-9_-]*)'
    min_entropy: 3.0
    confidence: medium

  - id: bondgate.password-setting
    name: Password or secret in an environment variable
    pattern: '\b[A-Z0-9_]*(?:PASSWORD|PASSWD|SECRET|SECRET_KEY|API_KEY|_TOKEN)=["'']?([^\s"''$<{%*`(\[][^\s"''`]{5,})'
    min_entropy: 2.0
    confidence: medium
    pattern_requirements:
      ignore_if_contains: [your, example, xxxx, "...", redacted]

  - id: bondgate.password-in-prose
    name: Password given in a sentence
    pattern: '(?i)\bpass(?:word|phrase)(?: (?:for|of|to) (?:\S+ ){0,3}\S+)?(?: is:?| was|:) +["''`]?([^\s"''`$<{]{6,})'
    min_entropy: 2.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
