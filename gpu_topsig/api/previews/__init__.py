"""What `preview` shows for each method. Each fills in a `Panel` step by step, so a refusal keeps what came before."""
