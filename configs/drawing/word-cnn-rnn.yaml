# The word CNN-RNN at about the size of Reed et al. (CVPR 2016): one encoder, on all seen classes.
text_encoder: {tokens: words, features: 1024, width: 256, hidden: 256, epochs: 300, batch: 40, rate: 7.0e-4}
