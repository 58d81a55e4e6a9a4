"""The chats' side: accounts, people, messages in, and posts out."""
