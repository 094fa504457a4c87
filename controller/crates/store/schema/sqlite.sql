-- With `secure-delete`, a deleted session's words leave the file and are not just marked.
CREATE VIRTUAL TABLE message_words USING fts5(words, tokenize = 'ascii');
INSERT INTO message_words (message_words, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER message_words_delete AFTER DELETE ON messages
BEGIN DELETE FROM message_words WHERE rowid = old.id; END;
