"""What an agent may ask of laneway, always as the turn that its lane is running."""
