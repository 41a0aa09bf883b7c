-- Version 1. Objects are JSON, and times are seconds since 1970.

-- `revision` is the last resourceVersion handed out; `endpoints` and `cluster` are what the state was last run against;
-- `boot-watch` is the last boot check that a run named, with its flags; `rollout/NAMESPACE/NAME` is a set's rollout;
-- `user-data` has the fingerprint of each Secret, and `fingerprint-key` is their key.
CREATE TABLE facts (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT;
INSERT INTO facts VALUES ('revision', 0);

CREATE TABLE machines (
    namespace TEXT NOT NULL, name TEXT NOT NULL, version TEXT NOT NULL, object TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE sets (
    namespace TEXT NOT NULL, name TEXT NOT NULL, object TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE deleted (
    namespace TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL,
    PRIMARY KEY (namespace, name, kind)
) STRICT;

CREATE TABLE holds (
    namespace TEXT NOT NULL, name TEXT NOT NULL, until INTEGER NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE events (
    id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, name TEXT NOT NULL, time INTEGER NOT NULL, object TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_machine ON events (namespace, name);

CREATE TABLE evidence (
    instance TEXT PRIMARY KEY, namespace TEXT NOT NULL, name TEXT NOT NULL, expires INTEGER NOT NULL, object TEXT NOT NULL
) STRICT;
