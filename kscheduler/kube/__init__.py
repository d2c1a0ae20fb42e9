"""All traffic to the API server: credentials, requests, informers, events and leases."""
