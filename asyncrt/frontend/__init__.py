"""What Python users write: `@kernel`, `@function` and traced control flow."""
