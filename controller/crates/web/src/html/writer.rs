//! Markdown's spacing. Breaks, spaces and marks wait for the next word, so that empty elements leave no trace.

#[derive(Default)]
pub struct Writer {
    pub out: String,
    /// What each line starts with, inside lists and quotations.
    indent: String,
    /// The same for the next line, which may have bullets.
    lead: String,
    breaks: usize,
    space: bool,
    /// Marks that have been opened since the last word.
    marks: String,
    /// Inside a heading, link or cell, where a break is a space.
    pub flat: bool,
}

impl Writer {
    /// Asks for a new line (1) or paragraph (2).
    pub fn separate(&mut self, breaks: usize) {
        if self.flat {
            self.space = true;
        } else if self.lead == self.indent {
            self.breaks = self.breaks.max(breaks);
        }
    }

    pub fn text(&mut self, text: &str) {
        for (place, word) in text.split(char::is_whitespace).enumerate() {
            self.space |= place > 0;
            if !word.is_empty() {
                self.word(word);
            }
        }
    }

    pub fn word(&mut self, word: &str) {
        if self.out.is_empty() || self.breaks > 0 {
            if !self.out.is_empty() {
                self.out.push_str(if self.breaks > 1 { "\n\n" } else { "\n" });
            }
            self.out.push_str(&self.lead);
            self.lead.clone_from(&self.indent);
        } else if self.space {
            self.out.push(' ');
        }
        self.out.push_str(&self.marks);
        self.marks.clear();
        self.out.push_str(word);
        (self.breaks, self.space) = (0, false);
    }

    /// A line of its own, with its spaces.
    pub fn line(&mut self, line: &str) {
        self.separate(1);
        self.word(line);
    }

    /// Returns what [`Self::close`] needs.
    pub fn open(&mut self, mark: &str) -> usize {
        self.marks.push_str(mark);
        self.marks.len() - mark.len()
    }

    pub fn close(&mut self, opened: usize, mark: &str) {
        if self.marks.is_empty() { self.out.push_str(mark) } else { self.marks.truncate(opened) }
    }

    /// Both are ASCII, and of one length.
    pub fn indent(&mut self, first: &str, rest: &str) {
        self.lead.push_str(first);
        self.indent.push_str(rest);
    }

    pub fn outdent(&mut self, width: usize) {
        self.indent.truncate(self.indent.len().saturating_sub(width));
        self.lead.truncate(self.indent.len());
    }
}
