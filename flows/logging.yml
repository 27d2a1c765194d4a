# Has Prefect change no logger as it loads. See guest.py.
version: 1
incremental: true
