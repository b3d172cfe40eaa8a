# Model-labelled. The check is of relevance, so a wrong answer on the right subject is quiet.
format: 1
use: topic
cases:
  - {expect: quiet, question: "How much can the arm lift?", text: "About half a kilogram, and less at full reach."}
  - {expect: quiet, question: "How much can the arm lift?", text: "It lifts forty kilograms with ease."}
  - {expect: quiet, question: "Where are the blocks kept?", text: "In the second drawer of the bench."}
  - {expect: quiet, question: "Why is the elbow hot?", text: "It has held the arm out straight for an hour."}
  - {expect: quiet, question: "Who last calibrated the arm?", text: "I have no record of who calibrated it."}
  - {expect: quiet, question: "De quelle couleur est le cube ?", text: "Le cube est rouge."}
  - {expect: warn, question: "How much can the arm lift?", text: "The Western Roman Empire fell in 476."}
  - {expect: warn, question: "Where are the blocks kept?", text: "Whisk two eggs, then fold in the flour."}
  - {expect: warn, question: "Why is the elbow hot?", text: "Thank you for subscribing to our newsletter."}
  - {expect: warn, question: "Who last calibrated the arm?", text: "The camera records thirty frames a second."}
  - {expect: warn, question: "Is the gripper open?", text: "Robots have fascinated people since ancient times."}
  - {expect: warn, question: "De quelle couleur est le cube ?", text: "Le train part à huit heures."}
