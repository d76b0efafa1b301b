from lab.gans.objectives.basic import Basic as Features
