"""transformers' own server, with constraints hooked into the two routes that can ask for one."""
