"""Your own study: from files to cross-validated results, a report and a saved model."""
