"""Makes kernels from the templates: proposes schedules, has each checked, and lets the device's clock decide."""
