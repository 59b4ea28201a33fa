# Additions to the scanner's own rules.
rules:
  - name: AWS access key id
    id: pitbird.aws-key-id
    pattern: '\b((?:AKIA|ASIA)[A-Z0-9]{16})\b'
    confidence: medium
    min_entropy: 3.0
    pattern_requirements:
      ignore_if_contains: [EXAMPLE]
  - name: password
    id: pitbird.password
    pattern: '(?i)(?:password|passwd)\\?["'']?[ \t]{0,4}[:=][ \t]{0,4}\\?["'']([^\s"''\\${}<>%]{8,80})\\?["'']'
    confidence: medium
    min_entropy: 3.0
    pattern_requirements:
      min_digits: 1
      ignore_if_contains: [example, password, changeme]
  - name: password
    id: pitbird.password-line
    pattern: '(?im)^[ \t+-]{0,16}(?:export )?\w{0,40}(?:password|passwd)[ \t]{0,4}[:=][ \t]{0,4}([\w!@#^&*+/=-]{8,80})\r?$'
    confidence: medium
    min_entropy: 3.0
    pattern_requirements:
      min_digits: 1
      ignore_if_contains: [example, password, changeme]
  - name: model provider key
    id: pitbird.provider-key
    pattern: '\b(sk-[A-Za-z0-9_-]{32,200})'
    confidence: medium
    min_entropy: 4.3
    pattern_requirements:
      min_digits: 2
      min_uppercase: 2
  # These two go by the name alone, so secrets.py also asks that the value looks random.
  - name: value with a secret's name
    id: pitbird.named-secret
    pattern: '(?i)(?:api[_-]?key|(?:access|account|auth|private|secret|signing|subscription)[_-]?key(?:_base)?|secret|token|passw(?:or)?d)(?::[ \t]?str(?:ing)?|["'']?,?\s{1,40}["'']?value)?[^\w\n./(-]{0,8}(?:[ \t"''=:>])([\w+/-][\w+/.~=-]{15,1000})'
    confidence: medium
    min_entropy: 2.5
  - name: authorization header
    id: pitbird.authorization
    pattern: '(?i)\b(?:bearer|cookie[^\n]{1,200}(?:session|sid|auth)\w{0,8}=|authorization["'']?[ \t]{0,4}[:=][ \t]{0,4}["'']?(?:basic[ \t]|token[ \t]|key[ \t])?)[ \t]{0,4}([\w+/.~=-]{16,1000})'
    confidence: medium
    min_entropy: 2.5
