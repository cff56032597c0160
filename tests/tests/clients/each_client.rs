//! Macros that turn one scenario into a test for each client.

/// Makes a test of `scenario(clients, argument)` for each mix of clients and each named argument.
macro_rules! with_each_client {
    ($scenario:ident: $($name:ident = $argument:expr),+ $(,)?) => {
        mod $scenario {
            with_each_client!(librdkafka [Librdkafka] $scenario $($name $argument),+);
            #[cfg(feature = "stock-tools")]
            with_each_client!(java [Java] $scenario $($name $argument),+);
            #[cfg(feature = "stock-tools")]
            with_each_client!(mixed [Java, Librdkafka] $scenario $($name $argument),+);
        }
    };
    ($mix:ident [$($client:ident),+] $scenario:ident $($name:ident $argument:expr),+) => {
        mod $mix {
            use super::super::*;
            const CLIENTS: Clients = Clients(&[$(crate::protocols::group::Client::$client),+]);
            $(
                #[test]
                fn $name() {
                    $scenario(CLIENTS, $argument);
                }
            )+
        }
    };
}

/// Works like `with_each_client` without the mixed group, for scenarios that have one member.
macro_rules! with_each_single_client {
    ($scenario:ident: $($name:ident = $argument:expr),+ $(,)?) => {
        mod $scenario {
            with_each_client!(librdkafka [Librdkafka] $scenario $($name $argument),+);
            #[cfg(feature = "stock-tools")]
            with_each_client!(java [Java] $scenario $($name $argument),+);
        }
    };
}
