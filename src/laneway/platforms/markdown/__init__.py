"""From an agent's Markdown to chat messages: parse once, render in a dialect, fill the parts."""
