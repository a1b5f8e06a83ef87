"""Conversations, and a sheet that rates them."""

from support.team import ago, chat

RATINGS = {"name": "thumbs", "kind": "file", "path": "ratings/*"}


def turn(conversation, number, reply="kind", **more):
    timed = {"timestamp": ago(minutes=60 - number)}
    return chat(f"{conversation}{number}", reply, conversation_id=conversation, **timed | more)


def rate(team, *rows, header="conversation_id,value", name="ratings/r.csv"):
    return team.write(name, "\n".join([header, *rows, ""]))


def totals(team, name="thumbs"):
    found = team.json("outcomes")["outcomes"][name]
    return [found[key] for key in ("rated", "bad", "uncaught", "unmatched")]
