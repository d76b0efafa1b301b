"""The PCF-GAN paper's experiments."""
