"""Add a module to `metrics` in evaltap.yaml as a text edit, so that comments and layout survive."""

import yaml

from evaltap import jsontext


def with_metrics_module(module: str, config: str) -> str:
    newline = "\r\n" if "\r\n" in config else "\n"
    document = yaml.compose(config, yaml.BaseLoader)
    settings = document.value if document else []
    node = next((value for key, value in settings if key.value == "metrics"), None)
    if node is None:
        return f"{config.rstrip()}{newline}metrics: [metrics.py, {module}]{newline}"
    if node.value == "":
        return _replaced(config, node, f" [metrics.py, {module}]")
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if any(item.value == module for item in items):
        return config
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        end = _end_of_line(config, items[-1].end_mark.index)
        return f"{config[:end]}{newline}{' ' * node.start_mark.column}- {module}{config[end:]}"
    written = [_as_flow_item(config, item) for item in items]
    return _replaced(config, node, f"[{', '.join([*written, module])}]")


def _replaced(config: str, node: yaml.Node, text: str) -> str:
    return config[: node.start_mark.index] + text + config[node.end_mark.index :]


def _end_of_line(text: str, start: int) -> int:
    end = (text + "\n").index("\n", start)
    return end - 1 if text[end - 1] == "\r" else end


def _as_flow_item(config: str, item: yaml.Node) -> str:
    if "$" in item.value:  # between brackets, the braces of ${NAME} need quotes
        return jsontext.dumps(item.value)
    return config[item.start_mark.index : item.end_mark.index]
