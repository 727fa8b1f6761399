from tirai._engine.pipe import pipe as pipe
