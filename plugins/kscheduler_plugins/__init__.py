"""The plugins that ship with kscheduler, found through entry points like any others."""
