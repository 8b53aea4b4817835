# The character CNN-RNN at about the size of Reed et al. (CVPR 2016): one encoder, on all seen classes.
text_encoder: {tokens: characters, features: 1024, width: 384, hidden: 256, epochs: 300, batch: 40, rate: 7.0e-4}
