package planner

// QueueDepth lets the tests of the whole planner size their floods.
const QueueDepth = queueDepth
