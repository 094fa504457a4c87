//! Machines that dial in. Their streams arrive here already encrypted and authenticated.
//!
//! A machine always keeps one spare stream parked at the controller, which shows that it is online. When the
//! controller needs a link it opens that stream, and the machine parks another.
//!
//! | Machine | Controller | |
//! |---|---|---|
//! | 16 bytes | | Names the process, by its start and at random, so that of two which share a key the later stays |
//! | | `PING` | Parked. Repeated, and each is answered with `PING` |
//! | | `OPEN` | Answered with a 16-bit length and an error of that length. If it is 0, HTTP/2 follows |
//! | | `REVOKED`, `REPLACED` | The end: the machine is not to come back |

mod arrivals;
mod bridge;
mod seat;

use std::time::Duration;

pub use arrivals::{Arrivals, Elsewhere};
pub use bridge::{Bridge, Parting};
pub use seat::Pass;

type Instance = [u8; 16];

const PING: u8 = 0;
const OPEN: u8 = 1;
const REVOKED: u8 = 2;
const REPLACED: u8 = 3;

const PING_INTERVAL: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const RELAY_BYTES: usize = 32 << 10;
