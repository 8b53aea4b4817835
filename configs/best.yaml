# Fewer wrong labels on everyday things, for more time: far more images get the second look, and a
# vision-language model (1.5 GB) gives its opinion of those still in doubt.
labels:
  doubt: 0.03
  second_opinion: google/siglip2-base-patch16-224
