# Transductive f-VAEGAN-D2 for CUB (Xian et al., 2019). It sees the test images of unseen classes only.
zsl:
  method: f-vaegan-d2
  checkpoints: 10
  unlabelled: unseen
  projection: {scaling: minmax, jitter: 0}
  synthesis: {seen: 50, unseen: 300, cosine: 0, epochs: 25, batch: 300, rate: 1.0e-3}
  f_vaegan: {epochs: 300, batch: 64, rate: 1.0e-4, hidden: 4096, noise: 312, critic_steps: 5, adversarial: 10, unconditional: 1, unconditional_steps: 5, warm_up: 0}
