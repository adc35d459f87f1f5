//! Each case is a function that calls a published crate, or the standard library, as its users do.
//!
//! With no argument this lists the cases, each with the number of elements that a call goes through.
//! Where the source reads its bytes as words, both counts are true. With a name it runs that case.

use std::time::Duration;

const DURATION: Duration = Duration::from_secs(2);

macro_rules! cases {
    ($($name:ident $elements:tt ($input:ident: $type:ty = $make:expr) $body:block)*) => {
        $(#[inline(never)] fn $name($input: &$type) -> impl Sized $body)*

        pub fn run(wanted: Option<&str>) {
            use std::hint::black_box;
            $(
                let name = concat!(module_path!(), "::", stringify!($name));
                if wanted == Some(name) {
                    let (input, start) = ($make, std::time::Instant::now());
                    while start.elapsed() < crate::DURATION {
                        (0..8).for_each(|_| drop(black_box($name(black_box(&input)))));
                    }
                } else if wanted.is_none() {
                    let elements: &[usize] = &$elements;
                    let counts: String = elements.iter().map(|it| format!(" {it}")).collect();
                    println!("{name}{counts}");
                }
            )*
        }
    };
}

mod held_out;
mod input;
mod kernels;
mod more_tuned;
mod tuned;

fn main() {
    let wanted = std::env::args().nth(1);
    tuned::run(wanted.as_deref());
    more_tuned::run(wanted.as_deref());
    kernels::run(wanted.as_deref());
    held_out::run(wanted.as_deref());
}
