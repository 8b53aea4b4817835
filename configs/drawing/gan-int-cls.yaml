# The text-to-image GAN at the size of Reed et al. (ICML 2016), on their character encoder. It needs a GPU.
text_encoder: {tokens: characters, features: 1024, width: 384, hidden: 256, epochs: 300, batch: 40, rate: 7.0e-4}
drawing:
  gan: {epochs: 600, batch: 64, rate: 2.0e-4, width: 128, critic_width: 64, stride: 2, code: 128, noise: 100, between: 0.5, pixel: 0, matching: 0, adversarial: 1}
  per_class: 200
