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
    pattern: '\b(sk-[A-Za-z0-9_-]{20,})'
    min_entropy: 3.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
      # The last two name SSH key types.
      ignore_if_contains: [example, xxxx, your, sk-ecdsa-sha2, sk-ssh-ed25519]

  - id: bondgate.password-setting
    name: Password or secret in an environment variable
    pattern: '(?:PASSWORD|PASSWD|PASSPHRASE|_PASS|[A-Z]_PWD|SECRET|SECRET_KEY|API_KEY|_TOKEN)=["'']?([^\s"''$<{%*`(\[/=][^\s"''`]{5,})'
    min_entropy: 2.0
    confidence: medium
    pattern_requirements:
      ignore_if_contains: [your, example, xxxx, "...", redacted]

  # Lower-case names are common in source code, so the value must have a digit and no call or index in it.
  - id: bondgate.password-field
    name: Password in a configuration file, a query or an option
    pattern: '(?i)pass(?:word|wd|phrase)["'']?(?: ?= ?|: ?)["'']?([^\s"''$<{%*`(\[/=:][^\s"''`(\[,;]{5,})(?:[\s"''`,;]|$)'
    min_entropy: 2.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
      ignore_if_contains: [your, example, xxxx, "...", redacted]

  - id: bondgate.password-in-prose
    name: Password given in a sentence
    pattern: '(?i)\bpass(?:word|phrase)(?: (?:for|of|to|on) (?:\S+ ){0,3}\S+)?(?: is:?| was| is now|(?: is| was)? (?:set|reset|changed) to|:) +["''`]?([^\s"''`$<{]{5,}[^\s"''`.,;:)])'
    min_entropy: 2.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
      ignore_if_contains: [-encoded, -hashed, -encrypted, "://"]

  - id: bondgate.password-in-quotes
    name: Password quoted in a sentence
    pattern: '(?i)\bpass(?:word|phrase)(?: (?:for|of|to|on) (?:\S+ ){0,3}\S+)? (?:is:?|is now|was) +["'']([^\s"''$<{*][^"''\n]{5,})["'']'
    min_entropy: 2.0
    confidence: medium
    pattern_requirements:
      ignore_if_contains: [your, example, xxxx, "...", redacted]

  - id: bondgate.named-key
    name: Random value that is called a key, a secret or a token
    pattern: '(?i)(?:(?:api|access|secret|signing|encryption)[ _-]?key|(?:api|access|auth|refresh|session)[ _-]?token|secret)["'']?(?: ?= ?|: ?| is:? )["''`]?([a-z0-9+/_-]{20,}={0,2})'
    min_entropy: 3.0
    confidence: medium
    pattern_requirements:
      min_digits: 2
      ignore_if_contains: [your, example, xxxx, redacted]

  - id: bondgate.authorization-header
    name: Credentials of an HTTP request
    pattern: '(?i)(?:\bbearer|authorization["'']?: ?["'']?(?:basic|token)) ([a-z0-9+/_~-][a-z0-9+/_.~-]{14,}[a-z0-9+/_~-]={0,2})'
    min_entropy: 3.0
    confidence: medium
    pattern_requirements:
      min_digits: 1
      ignore_if_contains: [your, example, xxxx, redacted]
