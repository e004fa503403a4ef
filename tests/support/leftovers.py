"""What tasks have left on the engine."""


def left_by(client, tasks):
    """The names of the containers and volumes that carry these tasks' labels."""
    filters = {"label": "sandtower.task"}
    containers = client.api.containers(all=True, filters=filters)
    volumes = client.api.volumes(filters=filters)["Volumes"] or []
    return [
        found.get("Name") or found["Names"][0]
        for found in containers + volumes
        if found["Labels"]["sandtower.task"] in tasks
    ]
