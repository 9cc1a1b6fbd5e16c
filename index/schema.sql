-- The catalogue. docs/format.md explains it; a change here needs a new format version.

CREATE TABLE collection (
    uuid TEXT NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,  -- rises with every write
    recall_target REAL NOT NULL DEFAULT 0.98,
    last_run TEXT
);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    prefix TEXT NOT NULL,  -- of its items' ids
    location BLOB NOT NULL,
    options TEXT NOT NULL
);

CREATE TABLE items (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    source INTEGER,  -- NULL: put through the API
    stamp BLOB,  -- digest of what the source said last time
    source_metadata TEXT NOT NULL,
    user_metadata TEXT NOT NULL
);

-- Never updated: a changed picture or caption is a new part.
CREATE TABLE parts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    item INTEGER NOT NULL,
    kind TEXT NOT NULL,
    position INTEGER NOT NULL,  -- among the item's parts of this kind
    time REAL,  -- seconds, for a video frame
    content INTEGER NOT NULL
);
CREATE INDEX parts_of_item ON parts (item, kind, position);
CREATE INDEX parts_of_content ON parts (content);

-- A picture or text, stored once however many parts show it.
CREATE TABLE contents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash BLOB NOT NULL UNIQUE,
    text TEXT,
    facts TEXT NOT NULL
);
CREATE TABLE thumbnails (content INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
-- Of a video, under its first frame's content. Duplicates are found by it.
CREATE TABLE fingerprints (content INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE uploads (item INTEGER PRIMARY KEY, bytes BLOB NOT NULL);

-- A store is one backbone's vector file. Rows past `rows` are a crashed writer's, and are ignored.
CREATE TABLE stores (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    file TEXT NOT NULL,
    dimension INTEGER NOT NULL,
    rows INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE vectors (
    content INTEGER NOT NULL,
    store INTEGER NOT NULL,
    row INTEGER NOT NULL,
    PRIMARY KEY (content, store)
) WITHOUT ROWID;

CREATE TABLE generations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    state TEXT NOT NULL UNIQUE CHECK (state IN ('live', 'previous', 'building')),
    model TEXT NOT NULL,
    store INTEGER NOT NULL,
    -- The store's rows after the model's gallery head. Without one, the store's own file.
    gallery_file TEXT NOT NULL,
    gallery_dimension INTEGER NOT NULL,
    gallery_rows INTEGER NOT NULL DEFAULT 0  -- unless live: then it has all the store's
);
CREATE TABLE indexes (
    generation INTEGER NOT NULL,
    kind TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (generation, kind)
);

-- Metadata again, a row a value, for filters. `value` has no type, so numbers stay numbers.
CREATE TABLE field_names (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE fields (
    field INTEGER NOT NULL,
    value NOT NULL,
    item INTEGER NOT NULL,
    in_list INTEGER NOT NULL,
    PRIMARY KEY (field, value, item)
) WITHOUT ROWID;
CREATE INDEX fields_of_item ON fields (item, field);

-- Source items that were deleted or replaced through the API, which indexing must not bring back.
CREATE TABLE tombstones (
    id TEXT PRIMARY KEY,
    source INTEGER NOT NULL,
    hash BLOB,
    stamp BLOB  -- NULL once the file has been seen to be gone
) WITHOUT ROWID;

-- Lets a reader bring its view up to date, and a writer find content that nothing shows any more.
CREATE TABLE removed_parts (sequence INTEGER PRIMARY KEY AUTOINCREMENT, part INTEGER NOT NULL);
CREATE TABLE loose_contents (content INTEGER PRIMARY KEY);
CREATE TRIGGER part_removed AFTER DELETE ON parts BEGIN
    INSERT INTO removed_parts (part) VALUES (old.id);
    INSERT OR IGNORE INTO loose_contents VALUES (old.content);
END;
