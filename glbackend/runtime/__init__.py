"""The runtime: recording dispatches into plans, planning their memory, and replaying them."""
