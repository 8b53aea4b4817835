# Fewer wrong labels for more time: far more images get the second look, and the vision-language
# model (1.5 GB) is always asked about those in doubt.
labels:
  doubt: 0.03
  ask_above: 0
  opinions: 3000
