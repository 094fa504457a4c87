//! One test body, run against every back end.

/// Makes a test per back end out of each named `fn(&Rig)`, such as `name::local`.
///
/// The rig's default target is that back end. A body must not assume that the target shares this machine's
/// files or processes: it looks at the target through [`Rig::sh`](crate::Rig::sh).
#[macro_export]
macro_rules! conformance {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            // A line per back end. Its rig is `None`, after a `skip`, where this machine cannot have it.
            $crate::conformance!(@test $body, local, Some($crate::Rig::new()));
            $crate::conformance!(@test $body, ssh, $crate::SshLab::default_target());
            $crate::conformance!(@test $body, docker, $crate::docker::default_target());
            $crate::conformance!(@test $body, modal, $crate::cloud::default_target($crate::cloud::modal::start));
            $crate::conformance!(@test $body, vercel, $crate::cloud::default_target($crate::cloud::vercel::start));
            $crate::conformance!(@test $body, joined, $crate::Hub::default_target());
        }
    )+};
    (@test $body:ident, $backend:ident, $rig:expr) => {
        #[test]
        fn $backend() {
            let rig: Option<$crate::Rig> = $rig;
            rig.iter().for_each(super::$body);
        }
    };
}
