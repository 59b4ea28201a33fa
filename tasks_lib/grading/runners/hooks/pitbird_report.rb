# Loaded into each Ruby process of a test command. It writes down Minitest's results, and leaves the rest alone.
module PitbirdReport
  def record(result)
    status = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
    (@pitbird ||= []) << ["#{result.klass}##{result.name}", status, result.source_location[0], result.failure&.message]
    super
  end

  def report
    fields = (@pitbird || []).flatten.map { |field| field.to_s.b.delete("\0") }
    File.binwrite("#{ENV["PITBIRD_RUBY"]}/minitest-#{Process.pid}", fields.join("\0"))
    super
  end
end

TracePoint.new(:end) do |point|
  if Module.instance_method(:name).bind(point.self).call == "Minitest::CompositeReporter"
    point.self.prepend(PitbirdReport)
    point.disable
  end
end.enable
