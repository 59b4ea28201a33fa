"""A scripted program that stands in for a coding agent."""

import sys

from tests.helpers import write

AGENT = """
import json, os, subprocess, sys, urllib.request
task = sys.stdin.read().split()[0]
while True:  # a model's reply is a command to run, or "done"
    asked = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": os.environ["MODEL_NAME"], "messages": [{"role": "user", "content": task}]}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    command = json.load(urllib.request.urlopen(asked))["choices"][0]["message"]["content"]
    subprocess.run(command, shell=True)
    if command.endswith("done"):
        break
"""
KEY = "marker-key-of-the-agent"


def agent_arm(url, name="agent", extra=""):
    command = f'command = ["{sys.executable}", "agent.py"]\nversion_command = ["echo", "scripted 1.2"]\n'
    write({"agent.py": AGENT})
    return (
        f'[arms.{name}]\nmodel = "m"\n{command}base_url = "{url}"\napi_key_env = "KEY"\nretries = 0\n'
        f"price = {{input = 1, output = 1}}\n{extra}\n"
    )
