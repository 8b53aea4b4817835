# Less time for more wrong labels: both looks are smaller. Tiny or blurred pictures suffer most.
backbone:
  size: 126
labels:
  first_look: 70
  doubt: 0.3
  opinions: 200
