use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::{Address, PkiError};

/// How long an address has to itself before the next is tried too. A paused process accepts, and never answers.
const HEAD_START: Duration = Duration::from_millis(300);

/// The controllers of one cluster, written with commas. There is at least one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Addresses(Vec<Address>);

impl Addresses {
    pub fn all(&self) -> &[Address] {
        &self.0
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|address| other.0.contains(address))
    }

    /// Tries them in turn, beginning with number `first`. Gives the first success with its number, or every error.
    pub async fn race<'a, T, E, F>(
        &'a self,
        first: usize,
        attempt: impl Fn(&'a Address) -> F,
    ) -> Result<(usize, T), Vec<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut waiting = self.0.iter().enumerate().cycle().skip(first % self.0.len()).take(self.0.len());
        let (mut running, mut errors) = (FuturesUnordered::new(), Vec::new());
        while errors.len() < self.0.len() {
            if let Some((number, address)) = waiting.next() {
                let outcome = attempt(address);
                running.push(async move { outcome.await.map(|value| (number, value)) });
            }
            match tokio::time::timeout(HEAD_START, running.next()).await {
                Ok(Some(Ok(success))) => return Ok(success),
                Ok(Some(Err(error))) => errors.push(error),
                Ok(None) | Err(_) => {}
            }
        }
        Err(errors)
    }
}

impl FromStr for Addresses {
    type Err = PkiError;

    fn from_str(text: &str) -> Result<Self, PkiError> {
        text.split(',').map(|address| address.trim().parse()).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_race_passes_over_the_dead_and_the_silent() {
        let addresses: Addresses = "a:1, a:2,https://a:3".parse().unwrap();
        let attempt = async |address: &Address| match address.port() {
            1 => Ok("alive"),
            2 => std::future::pending().await,
            port => Err(port),
        };
        assert_eq!(addresses.race(1, attempt).await, Ok((0, "alive")));
        assert_eq!(addresses.race(5, async |address| Err::<(), _>(address.port())).await, Err(vec![3, 1, 2]));
        assert!("a:1,".parse::<Addresses>().is_err());
    }
}
