//! Retries, quota and pacing for workon's API adapters.
