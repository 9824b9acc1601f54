%YAML 1.2
# head
---
plain: MARKED text
  on two lines
"quoted key": 'it''s MARKED' # beside
escapes: "a\tb\u00e9 \
  c"
numbers: [0755, 1.10, 22:22, no, "no", ~]
base: &base {a: 1, b.c: [x, {y: z}]}

child:
  <<: [*base]
  # above
  bare:
  literal: |+
     MARKED
      more

  folded: >-
    one
    two

     three
list:
- - a
  - b: !Ref MARKED
    c: !!str 1
- |2
    indented
- ? [complex, key]
  : !!set {a, b}
-
