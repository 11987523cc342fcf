class Notes:
    """A store named Notes, on one server."""

    folder = "/mnt/memory/notes"

    def __init__(self, corral, **files):
        self.corral, self.api = corral, corral.beta.memory_stores
        self.id = self.api.create(name="Notes", description="What we know.").id
        for name, text in files.items():
            self.write(f"/{name}", text)

    def session(self, agent=None, **more):
        return self.corral.session(agent, resources=[{"type": "memory_store", "memory_store_id": self.id, **more}])

    def ids(self):
        return {memory.path: memory.id for memory in self.api.memories.list(self.id)}

    def files(self):
        return {memory.path: memory.content for memory in self.api.memories.list(self.id, view="full")}

    def write(self, path, text):
        if memory_id := self.ids().get(path):
            return self.api.memories.update(memory_id, memory_store_id=self.id, content=text)
        return self.api.memories.create(self.id, path=path, content=text)

    def delete(self, path):
        self.api.memories.delete(self.ids()[path], memory_store_id=self.id)

    def versions(self, **filters):
        return list(self.api.memory_versions.list(self.id, limit=100, **filters))
