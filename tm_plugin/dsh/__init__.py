"""The DeepSeek Harness plugin, its launcher and its installer."""
