"""The cloud node, which receives cameras' submissions, runs the models on them, and stores the results."""
