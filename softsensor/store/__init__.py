"""What is kept on disk: model versions, the journal, checkpoints and estimates."""
