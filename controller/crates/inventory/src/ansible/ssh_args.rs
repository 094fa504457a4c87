//! Reads arguments that are meant for `ssh`, as in `ansible_ssh_common_args`.

/// Flags that change nothing about where a connection goes, or as whom.
const HARMLESS_FLAGS: &str = "aACkKMnqtTvxXYy";

#[derive(Default)]
pub(super) struct SshArgs {
    pub user: Option<String>,
    pub port: Option<String>,
    pub key: Option<String>,
    pub config: Option<String>,
    pub options: Vec<(String, String)>,
}

impl SshArgs {
    /// As in `ssh`, the first value counts, except that keys add up.
    pub fn option(&mut self, name: &str, value: &str) {
        let slot = match name.to_ascii_lowercase().as_str() {
            "user" => &mut self.user,
            "port" => &mut self.port,
            "identityfile" if self.key.is_none() => &mut self.key,
            _ => return self.options.push((name.to_owned(), value.to_owned())),
        };
        slot.get_or_insert_with(|| value.trim_matches('"').to_owned());
    }

    pub fn read(&mut self, text: &str) -> Result<(), String> {
        let mut words = shlex::split(text).ok_or("a quote is never closed")?.into_iter();
        while let Some(word) = words.next() {
            let mut flags = word.strip_prefix('-').ok_or("a word is not an option; is a quote missing?")?.chars();
            while let Some(flag) = flags.next() {
                match flag {
                    '4' => self.option("AddressFamily", "inet"),
                    '6' => self.option("AddressFamily", "inet6"),
                    _ if HARMLESS_FLAGS.contains(flag) => {}
                    _ => {
                        let attached = Some(flags.as_str().to_owned()).filter(|value| !value.is_empty());
                        self.flag(flag, attached.or_else(|| words.next()))?;
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn flag(&mut self, flag: char, value: Option<String>) -> Result<(), String> {
        let value = value.ok_or_else(|| format!("-{flag} has no value"));
        let option = match flag {
            'o' => {
                let value = value?;
                let (name, value) = value.trim().split_once(['=', ' ', '\t']).ok_or("-o takes NAME=VALUE")?;
                self.option(name, value.trim_start_matches(['=', ' ', '\t']));
                return Ok(());
            }
            'F' => {
                self.config = Some(value?);
                return Ok(());
            }
            'B' => "BindInterface",
            'b' => "BindAddress",
            'c' => "Ciphers",
            'i' => "IdentityFile",
            'J' => "ProxyJump",
            'l' => "User",
            'm' => "MACs",
            'p' => "Port",
            _ => return Err(format!("-{flag} is not supported")),
        };
        self.option(option, &value?);
        Ok(())
    }
}
