"""What `gpu_topsig` exports."""
