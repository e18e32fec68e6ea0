"""The hosted console: the same pages for a whole team, whose members sign in and decide with passkeys."""
