//! Sorts a program's arguments into options and operands.

use super::words::Word;

struct Flag<'w> {
    /// `x` for a letter of a cluster, else the whole of `--name` or `-name`.
    name: &'w str,
    value: Option<Word>,
}

pub(super) struct Arguments<'w> {
    pub words: &'w [Word],
    flags: Vec<Flag<'w>>,
    /// Indices into `words`.
    operands: Vec<usize>,
}

impl<'w> Arguments<'w> {
    /// `valued` lists the options that take a value; `-p?` takes one only if it is attached.
    /// With `ordered`, options end at the first operand.
    pub fn parse(words: &'w [Word], valued: &str, ordered: bool) -> Self {
        let (mut flags, mut operands, mut ended) = (Vec::new(), Vec::new(), false);
        let is_valued = |name: &str| valued.split(' ').any(|option| option == name);
        let mut rest = words.iter().enumerate();
        while let Some((index, word)) = rest.next() {
            let text = word.text.as_str();
            if ended || !text.starts_with('-') || text == "-" {
                operands.push(index);
                ended |= ordered;
                continue;
            }
            ended = text == "--";
            let mut next = || rest.next().map(|(_, word)| word.clone());
            let (name, attached) =
                text.split_once('=').map_or((text, None), |(name, value)| (name, Some(word.part(value))));
            if name.len() > 2 {
                let takes_value = is_valued(name);
                flags.push(Flag { name, value: attached.or_else(|| takes_value.then(&mut next).flatten()) });
                if takes_value || name.starts_with("--") {
                    continue;
                }
            }
            for (at, letter) in text.char_indices().skip(1).take_while(|(_, letter)| letter.is_ascii_alphanumeric()) {
                let (name, attached) = (&text[at..=at], &text[at + 1..]);
                let suffix = valued.split(' ').filter_map(|option| option.strip_prefix('-')?.strip_prefix(letter));
                let value = match suffix.into_iter().find(|suffix| matches!(*suffix, "" | "?")) {
                    Some("") if attached.is_empty() => next(),
                    Some(_) => Some(word.part(attached)),
                    None => None,
                };
                let is_last = value.is_some();
                flags.push(Flag { name, value });
                if is_last {
                    break;
                }
            }
        }
        Self { words, flags, operands }
    }

    pub fn operands(&self) -> impl Iterator<Item = &'w Word> {
        self.operands.iter().map(|index| &self.words[*index])
    }

    /// All the words from the operand at `position` on, options included.
    pub fn starting_at(&self, position: usize) -> &'w [Word] {
        self.operands.get(position).map_or(&[], |index| &self.words[*index..])
    }

    /// Whether one of `options`, such as `-f|--force`, is given.
    pub fn has(&self, options: &str) -> bool {
        self.matching(options).next().is_some()
    }

    /// Whether a long one of `options` is given in the shortened form that GNU programs accept.
    pub fn has_abbreviated(&self, options: &str) -> bool {
        let shortens =
            |flag: &Flag| flag.name.len() > 4 && options.split('|').any(|option| option.starts_with(flag.name));
        self.flags.iter().any(|flag| flag.name.starts_with("--") && shortens(flag))
    }

    pub fn values(&self, options: &str) -> impl Iterator<Item = &Word> {
        self.matching(options).filter_map(|flag| flag.value.as_ref())
    }

    fn matching(&self, options: &str) -> impl Iterator<Item = &Flag<'w>> {
        self.flags.iter().filter(move |flag| {
            options.split('|').any(|option| match option.strip_suffix('*') {
                Some(start) => flag.name.starts_with(start),
                None => flag.name == if option.len() == 2 { &option[1..] } else { option },
            })
        })
    }
}
