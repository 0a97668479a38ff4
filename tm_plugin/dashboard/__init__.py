"""The dashboard and the HTTP API. The orchestrator finds `server.serve` through an entry point."""
