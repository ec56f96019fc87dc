-- A job store as format 1 wrote it. Later releases must open it: never edit this file.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, operation TEXT NOT NULL, media_type TEXT NOT NULL, worker TEXT NOT NULL,
    state TEXT NOT NULL, stage TEXT NOT NULL, done INTEGER NOT NULL, total INTEGER, error TEXT,
    size INTEGER NOT NULL DEFAULT 0, created REAL NOT NULL, started REAL, finished REAL
);
CREATE INDEX jobs_finished ON jobs (finished);
INSERT INTO jobs VALUES
    ('a1', 'predict', 'text/csv', 'w', 'done', 'reading', 0, NULL, NULL, 7, 1798761600, 1798761601, 1798761602),
    ('b2', 'fit', 'application/json', 'w', 'failed', 'reading', 0, NULL,
     '{"title":"Unprocessable Entity","status":422,"code":"unknown_column","detail":"There is no column ''z''.","field":"model.formula"}',
     0, 1798761600, 1798761601, 1798761602),
    ('c3', 'fit', 'application/json', 'w', 'running', 'folds', 3, 10, NULL, 0, 1798761600, 1798761601, NULL);
PRAGMA user_version = 1;
