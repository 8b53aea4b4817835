# SE-OOD (Ding et al., 2021) with its predecessor's gate (Chen et al., 2020), and the pass rate as threshold.
zsl:
  method: se-ood
  checkpoints: 10
  calibrate: false
  projection: {scaling: minmax, jitter: 0}
  synthesis: {seen: 50, unseen: 300, cosine: 0, epochs: 25, batch: 300, rate: 1.0e-3}
  f_clswgan: {epochs: 56, batch: 64, rate: 1.0e-4, hidden: 4096, noise: 312, critic_steps: 5, classification: 0.01}
  se_ood: {epochs: 500, hidden: 512, latent: 64, pass_rate: 0.95, contrast: 0}
